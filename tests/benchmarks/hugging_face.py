"""DETR and OWL-ViT against Transformers, with the published weights, which the first run downloads."""

import time
from collections.abc import Iterator

import numpy as np
import torch
import transformers as hf
from inference import best_times, photo_of
from PIL import Image

from detviz import load_detector
from detviz.detectors.huggingface.download import fetch

DETR, OWL = "facebook/detr-resnet-50", "google/owlvit-base-patch32"
PHRASES = [
    "red flag",
    "a helmet",
    "tripod",
    "green eyes",
    "space suit",
    "a camera",
    "a rocket",
    "short hair",
    "a badge",
]


def _stock(model, processor, pixels, **words):
    @torch.inference_mode()
    def run():
        outputs = model(**processor(images=Image.fromarray(pixels), return_tensors="pt", **words))
        post_process = getattr(processor, "image_processor", processor).post_process_object_detection
        return post_process(outputs, target_sizes=[pixels.shape[:2]])

    return run


def measure() -> Iterator[tuple[str, str, str]]:
    pixels, detector, folder = photo_of(640, 480), load_detector(DETR, "cpu"), fetch(DETR)
    model, processor = hf.DetrForObjectDetection.from_pretrained(folder), hf.DetrImageProcessor.from_pretrained(folder)

    def traced():
        trace = detector.trace(pixels)
        best = int(trace.replay().detections.sources[0])
        return [layer.looks.weights(best) for layer in trace.queries.layers]

    stock, ours = best_times([_stock(model, processor, pixels), traced], 3)
    peer = f"Transformers, without attention, {stock * 1000:,.0f} ms; target 1.5×"
    yield "DETR ResNet-50 with its attention, 640×480", f"{ours * 1000:,.0f} ms ({stock / ours:.1f}×)", peer

    detector, folder, seconds = load_detector(OWL, "cpu"), fetch(OWL), []
    model, processor = hf.OwlViTForObjectDetection.from_pretrained(folder), hf.OwlViTProcessor.from_pretrained(folder)
    (stock,) = best_times([_stock(model, processor, pixels, text=[["person", PHRASES[0]]])], 2)
    detector.trace(pixels)
    for phrase in PHRASES:  # each is new, so the text encoder runs every time
        start = time.perf_counter()
        detector.with_prompt(["person", phrase]).trace(pixels).replay()
        seconds.append(time.perf_counter() - start)
    peer = f"Transformers {stock * 1000:,.0f} ms; target 60 ms"
    yield "OWL-ViT, a new phrase", f"{np.median(seconds) * 1000:.0f} ms", peer
