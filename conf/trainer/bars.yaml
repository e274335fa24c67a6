# The recipe behind the BARS benchmark. Set embedding_l2 and batch_size for the data set.
learning_rate: 1e-3
weight_decay: 0
embedding_l2: 1e-5
embedding_prior: 0
batch_size: 4096
id_dropout: 0
value_dropout: 0
averaging: 0
validations_per_epoch: 1
rate_decay: 0.1
patience: 2
max_epochs: 100
