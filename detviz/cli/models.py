"""`detviz models`."""

from detviz.detectors import catalogue


def models() -> None:
    """List the detectors that --model knows by name."""
    print("Bundled, trained on PASCAL VOC:")
    for entry in catalogue.BUNDLED.values():
        print(f"  {entry.name:<13}{entry.summary}{' (default)' * (entry.name == catalogue.DEFAULT)}")
    print("\nFrom torchvision, downloaded on first use:")
    for entry in catalogue.TORCHVISION.values():
        print(f"  {entry.name:<39}{entry.summary}{' (downloaded)' * entry.downloaded}")
    print("\nFrom Hugging Face, downloaded on first use. They need detviz[transformers]:")
    for entry in catalogue.HUGGING_FACE.values():
        print(f"  {entry.name:<39}{entry.summary}{' (downloaded)' * entry.downloaded}")
