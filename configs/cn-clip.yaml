# Images with texts into the pairs of LMDBs that Chinese-CLIP trains and evaluates on.
#   packline pack cn-clip --source PATH -o OUT

source:
  path: datasets/MUGE     # <split>_imgs.tsv and <split>_texts.jsonl; any source with captions works

# split: {only: [train, valid]}

output:
  path: datasets/MUGE/lmdb
  format: cn-clip
  codec: keep             # upright RGB files keep their bytes; `copy` keeps every file's
