# InterHAt, with and without its Transformer layer, against the truth under each synthetic rule.
overrides:
  - data=simulated_rule
  - data.simulate.rule=1,2,3
  - seed=0,1,2
  - model.orders=4
  - trainer.monitor=logloss  # AUC reaches its ceiling long before the model has settled
  - trainer.embedding_prior=0  # every value is frequent, and none should be held near zero
  - trainer.learning_rate=1e-3
  - trainer.averaging=0.99
variants:
  interhat: [model=interhat, model.layer_norm=true]  # the layer of the authors' code
  interhat_s: [model=interhat_s]
