# COCO's captions, boxes and outlines into train and valid LMDBs, 256 px on the short edge.
#   packline pack coco --source PATH -o OUT

source:
  path: datasets/coco     # holds annotations/ and train2017/, val2017/ or their zips
  kind: coco
  # year: 2017            # needed where the folder holds several years
  # instances: false      # captions alone; `masks: false` takes boxes without their outlines
  # keypoints: true       # takes the people of person_keypoints_*.json in place of all objects

resize:
  mode: short_edge        # shrinks only, and keeps the whole picture
  size: 256

output:
  path: packed/coco
  format: lmdb            # JPEG at quality 95, unless `codec` and `quality` say otherwise

run:
  max_rejects: 1%
