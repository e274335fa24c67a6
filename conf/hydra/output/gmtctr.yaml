# @package hydra
run:
  dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
sweep:
  dir: ${hydra.run.dir}
  subdir: ${hydra.job.id}  # such as gmt_seed-0
output_subdir: null  # A run's config.yaml has its settings.
