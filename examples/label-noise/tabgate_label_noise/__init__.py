"""A provider, an axis, a protocol and a study, made of tabgate's public names alone."""

import tabgate
from tabgate_label_noise import channel, ngram, study

tabgate.register_provider("ngram", ngram.NgramProvider())
tabgate.register_protocol("channel", channel.questions, channel.predict, serializer="csv")
tabgate.register_axis(study.LABEL_NOISE)
tabgate.register_study(
    "label_noise",
    tabgate.Study(tests=["label_noise"], prepare=study.prepare, measure=study.measure, chapters=study.chapters),
)
