# An LSUN category into the 256 px WebP LMDB that diffae trains from.
#   packline pack diffae --source PATH -o OUT.lmdb

source:
  path: datasets/horse_train_lmdb    # a folder of images works too

resize:
  mode: cover
  size: 256
  exact: true             # torchvision's resize and centre crop, to the pixel

image:
  orientation: ignore     # as the old script did
  alpha: drop

output:
  path: datasets/horse256.lmdb
  single: true            # the path is the LMDB itself; packline's files go in a folder beside it
  format: diffae          # WebP at quality 90
  # digits: 5             # for diffae's FFHQ reader
  # prefix: None          # for its CelebA reader
  # index: filename       # 123.jpg becomes record 123, where attributes are looked up by number

run:
  max_rejects: 1%         # LSUN has some empty values
