# Trained and scored with feedback an hour late. For a model that was not trained for it:
# gmtctr evaluate run=RUN delay=1h, on a run of the headline experiment.
overrides: [delay=1h]
variants:
  gmt-late: []
  lightgbm-late: [model=lightgbm]
