# AutoInt+: AutoInt with an MLP on the same embeddings.
defaults: [autoint, _self_]
hidden: [256, 128]
