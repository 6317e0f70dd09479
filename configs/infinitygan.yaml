# The files directly in one folder, into the LMDBs that InfinityGAN trains from.
#   packline pack infinitygan --source PATH -o OUT --train 50000 --valid 5000
# `packline compat infinitygan CONFIG` takes all of this from the training config instead.

source:
  path: datasets/landscapes
  kind: folder
  recursive: false

# split: {train: 50000, valid: 5000}    # the first files in sorted order, then the next

resize:
  mode: crop              # the centre, at the original scale
  size: 197               # must be train_params.data_size
  exact: true             # Pillow's very pixels and bytes

image:
  orientation: ignore     # as the old script did
  alpha: drop

output:
  # path: packed/landscapes    # the default: packed/ and the source's name
  format: infinitygan     # or `folder`, for PNG files
  # roots:                # puts a relative `path` under this host's root
  #   my-host: /data/lmdb
  #   unspecified: [/scratch/lmdb, /mnt/lmdb]    # other hosts: the last that exists

run:
  max_rejects: 0          # so that record i is the i-th file
