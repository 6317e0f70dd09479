# COCO captions into serialized_train.lmdb and serialized_val.lmdb, which VirTex trains from.
#   packline pack virtex --source PATH -o OUT

source:
  path: datasets/coco     # holds annotations/ and train2017/, val2017/ or their zips
  kind: coco
  year: 2017

# Records hold raw pixels, about 0.8 MB for a COCO photo. A size makes them smaller.
# resize: {size: 256}     # the short edge, shrunk by albumentations

image:
  alpha: drop

output:
  path: datasets/coco     # VirTex looks for the two files in the COCO folder
  format: virtex
