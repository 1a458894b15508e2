"""A simulated site's daily work: it segments the scans that have arrived, and logs them."""

from locum import protocol
from locum.audit.scores import mean_of_measured
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.predictions import PredictionLog
from locum.imaging.coding import Coding
from locum.imaging.layouts import find_cases
from locum.imaging.samples import read_samples
from locum.metrics.masks import dice, label_pairs
from locum.serving.routing import segment_case
from locum.serving.segmenter import Segmenter
from locum.support.errors import Problems, Refusal


def segment_stream(
    request: protocol.SegmentStream, model: bytes, folder: SiteFolder, device: str
) -> None:
    if not folder.stream.settings.exists():
        raise Refusal("Simulated scans were asked for, and this site has none.")
    settings, log = load(folder.stream.settings, SiteSettings), PredictionLog(folder)
    source = settings.source.model_copy(update={"data": folder.stream.simulated / "cases.csv"})
    collection = find_cases(source, Problems())
    done = sum(prediction.simulated_date is not None for prediction in log.predictions())
    (site,) = request.card.channels
    segmenter = Segmenter(request.card, site, lambda _: model, device)
    plan = request.card.plan
    values = {label: plan.labels.index(label) + 1 for label in settings.source.labels}
    for case in collection.cases[done : request.scans]:
        segmented = segment_case(case, [segmenter], force=True)
        assert segmented.masks is not None
        (sample,) = read_samples(case, collection, settings.alignment)
        pairs = label_pairs(
            segmented.masks[0], sample.mask, Coding.of(plan), values, sample.unknown
        )
        true_dice = mean_of_measured(dice(*pair) for _, pair in pairs if pair)
        log.note(case, segmented, None, simulated_date=request.day, simulated_dice=true_dice)
