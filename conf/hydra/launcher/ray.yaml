_target_: gmtctr.experiments.on_ray.RayLauncher
ray:
  init:  # given to ray.init
    address: null
  remote:  # the options of each job's task
    num_cpus: 1
    num_gpus: 0
    max_retries: 3
