"""What a page says while the dataset has no metrics."""

from detviz.workspace.workspace import Workspace


def why_no_metrics(workspace: Workspace, needs_labels: str) -> str:
    if workspace.dataset.labels is None:
        return (
            f"{needs_labels} Drop a dataset's folder here, or a labels file and a detections file.\n"
            "To label your own photos, press L."
        )
    if workspace.model and not workspace.dataset_run.total:
        return "None of the labelled photos was found. Drop their folder here, or a file of detections."
    if workspace.dataset_run.paused:
        return "Stopped before the first photo. Press F5 to run the detector."
    return "Waiting for the first detections."
