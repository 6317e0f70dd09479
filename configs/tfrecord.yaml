# Images, or a folder of .npz files, into TFRecord shards with a layout.pkl.
#   packline pack tfrecord --source PATH -o OUT
# Read them with packline.tfrecord.read("OUT/train").

source:
  path: datasets/records  # each .npz file is one record, and its arrays are the fields

split:
  valid: 0.1              # by a hash of each id, unless the source has a valid split

# resize: {size: 256}     # for images only

output:
  # path: packed/records  # the default: packed/ and the source's name
  format: tfrecord
  # shard_records: 64     # in place of shards of about 128 MB
