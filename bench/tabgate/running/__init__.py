"""From a case to its result.

    Case -> table -> split -> examples -> shift -> model.predict -> Predictions -> Result -> Record

`case` says what a case is, and `axes` makes many from a grid. `evaluation` walks the path above: `preparation` takes it
as far as the shift, and `result` and `record` are its end. `study` lists where a study may step in.
"""
