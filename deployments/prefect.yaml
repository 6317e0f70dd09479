# packline's flows on a Prefect work pool, for teams that run workers and not `packline serve`:
#
#   prefect work-pool create packline --type process
#   prefect deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool packline
#   prefect deployment run pack/pool-coco -p source=/data/coco -p output=/data/packed/coco
#
# Install packline wherever a worker runs. Each run starts in an empty temporary folder, so give
# full paths, or set working_dir below.

name: packline

# There is no code to fetch: the entrypoints are modules of the installed package.
pull: []

definitions:
  work_pool: &work_pool
    name: packline
    job_variables:
      # working_dir: /data
      env:
        DO_NOT_TRACK: "1"

# The names differ from those of `packline serve`, so that both can use one server.
deployments:
  - name: pool-coco
    description: Packs COCO into verified train and valid stores.
    entrypoint: packline.flows.pack.pack
    parameters:
      recipe: coco
    work_pool: *work_pool
    # schedules:
    #   - {cron: "0 3 * * *", timezone: UTC}

  - name: pool-check
    description: Verifies a packed output, and repairs it if asked.
    entrypoint: packline.flows.check.check
    work_pool: *work_pool

  - name: pool-audit
    description: Ranks an output's likely copies, wrong labels and outliers. Its worker needs the audit extra.
    entrypoint: packline.flows.audit.audit
    work_pool: *work_pool
