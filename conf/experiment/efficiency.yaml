# One epoch of InterHAt, AutoInt, EHAFM and their usual rivals, for seconds and parameters.
overrides:
  - "model=lr,fm,afm,nfm,pnn,wide_deep,deep_crossing,deepfm,dcn,xdeepfm,hoafm,autoint,interhat,ehafm"
  - trainer.max_epochs=1
  - trainer.validations_per_epoch=1
