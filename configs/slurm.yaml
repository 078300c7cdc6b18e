# The demo town on a Slurm cluster. Run it on a login node, from a folder that the compute nodes see too.
# To try it without Slurm, add `--set cluster.kind=distributed`. See docs/guides/large-scene.md.
scenes:
  - prediction: ../data/scores  # a folder of rasters is one scene
    truth: ../data/footprints
views: [pixel, object]
cluster:
  kind: slurm
  jobs: 2
  cores: 1              # for each job
  memory: 2GB           # for each job
  walltime: "00:30:00"  # a job that reaches it is replaced
  # queue: short
  # account: my-project
  # interface: ib0      # if the compute nodes can't reach this machine by its host name
  # options:            # passed to dask-jobqueue as they are
  #   job_script_prologue: ["module load python"]
  #   job_extra_directives: ["--qos=normal"]
