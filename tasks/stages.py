"""The stages whose results are not cached, as Prefect tasks."""

from packline.commands.check import verify_output
from packline.pipeline.deduplicate import restage_without_duplicates
from packline.pipeline.discover import list_source
from packline.pipeline.download.stage import download_urls
from packline.pipeline.publish import publish_stores
from packline.pipeline.repair import plan_repair
from packline.pipeline.replan import review_plan
from packline.pipeline.scan.published_stores import scan_published
from packline.pipeline.split.plan import plan_pack
from packline.pipeline.verify import verify_store
from packline.tasks.policy import make_task

discover = make_task(list_source.discover, "discover")
split = make_task(plan_pack, "split")
diagnose = make_task(plan_repair, "diagnose")
download = make_task(download_urls, "download")
verify = make_task(verify_store, "verify {store.name}")
# Not retried, since they start stores again.
deduplicate = make_task(restage_without_duplicates, "deduplicate", retries=0)
review = make_task(review_plan, "review", retries=0)
# Not retried: the next run finishes publishing that stopped halfway, after it has looked at what is there.
publish = make_task(publish_stores, "publish", retries=0)
scan = make_task(scan_published, "scan")
verify_published = make_task(verify_output, "verify")
