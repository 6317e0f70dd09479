# Cityscapes' fine labels as its 19 train ids. Every other id becomes 255.
#   packline pack cityscapes --source PATH -o OUT

source:
  path: datasets/cityscapes     # holds leftImg8bit/ and gtFine/
  parts:
    image: "leftImg8bit/{split}/*/{id}_leftImg8bit.png"
    mask: "gtFine/{split}/*/{id}_gtFine_labelIds.png"
  classes: [road, sidewalk, building, wall, fence, pole, traffic light, traffic sign, vegetation, terrain, sky,
            person, rider, car, truck, bus, train, motorcycle, bicycle]

classes:
  values: {7: 0, 8: 1, 11: 2, 12: 3, 13: 4, 17: 5, 19: 6, 20: 7, 21: 8, 22: 9, 23: 10,
           24: 11, 25: 12, 26: 13, 27: 14, 28: 15, 31: 16, 32: 17, 33: 18}

output:
  format: lmdb
  codec: keep                   # the photos' own PNGs. `--codec jpeg` makes them smaller
