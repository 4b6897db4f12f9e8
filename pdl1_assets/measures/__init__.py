"""One module for each measure, which defines `MEASURE`. `domain.measures` finds every module here."""
