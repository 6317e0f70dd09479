# A folder of photos into train and valid LMDBs of 256 px squares.
#   packline pack photos --source PATH -o OUT

source:
  path: datasets/photos   # subfolders become labels, and x.txt beside x.jpg is its caption

split:
  valid: 0.1              # by a hash of each path, so no photo changes sides as others come and go
  seed: 0
  duplicates: report      # or drop, which keeps one of each group, and none in train that valid has

resize:
  # mode: cover           # the default cuts the centre square; with boxes or masks it is pad
  size: 256               # or several, as in [128, 256], from one decode

image:
  orientation: apply      # turn each photo upright, as its EXIF says
  alpha: white            # what transparent pixels are laid on

output:
  # path: packed/photos   # the default: packed/ and the source's name
  format: lmdb
  codec: jpeg             # or png, webp, raw
  quality: 95

run:
  max_rejects: 1%         # bad files up to this share are reported and left out
