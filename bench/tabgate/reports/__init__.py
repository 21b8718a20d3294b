"""Reports: `aggregate` computes the numbers, `chapters` says what they show, and `render` writes each format."""
