"""The steps of a slide that are not measures. `pipeline.graph` finds every module here."""
