"""The stages of an audit, as Prefect tasks. The embeddings are their cache, since a picture may change its chunk."""

from packline.audit.stages import embed_chunk, plan_chunks, rank_pictures
from packline.tasks.policy import make_task

# Not retried: it fills tables that last as long as the run.
list_pictures = make_task(plan_chunks, "list", retries=0)
embed = make_task(embed_chunk, "embed {chunk.start}")
rank = make_task(rank_pictures, "rank")
