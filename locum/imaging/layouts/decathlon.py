"""Folders with a dataset.json: the Decathlon, and nnU-Net versions 1 and 2."""

from dataclasses import replace
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from locum.imaging.case import Case, Collection
from locum.imaging.formats.names import entries, stem_of
from locum.imaging.layouts.folders import pair_folders, subfolder
from locum.imaging.layouts.locating import image_files, mask_files
from locum.imaging.layouts.table import read_text
from locum.support.errors import Problems, UserError


class _Pair(BaseModel):
    image: str
    label: str


class _Listed(BaseModel):
    images: list[str]
    label: str


class _Description(BaseModel):
    labels: dict[str, int | str | list[int]] = Field(default_factory=dict)
    channels: dict[int, str] = Field(
        default_factory=dict, validation_alias=AliasChoices("channel_names", "modality")
    )
    training: list[_Pair] = Field(default_factory=list)
    dataset: dict[str, _Listed] = Field(default_factory=dict)

    def value_names(self) -> dict[int, str]:
        """Names each label value. nnU-Net 2 maps names to values, and the others the reverse."""
        names = {}
        for key, value in self.labels.items():
            if key.isdecimal() and isinstance(value, str):
                names[int(key)] = value
            elif isinstance(value, list) and len(value) == 1:
                names[value[0]] = key
            elif str(value).isdecimal():
                names[int(str(value))] = key
        return {value: name for value, name in names.items() if value}

    def regions(self) -> dict[str, tuple[int, ...]]:
        if not any(isinstance(value, list) and len(value) > 1 for value in self.labels.values()):
            return {}
        return {
            name: tuple(value) if isinstance(value, list) else (int(value),)
            for name, value in self.labels.items()
            if name not in ("background", "ignore")
        }


def find_described(root: Path, problems: Problems) -> Collection | None:
    path = root / "dataset.json"
    if not path.is_file():
        return None
    try:
        description = _Description.model_validate_json(read_text(path))
    except ValidationError as error:
        detail = error.errors()[0]
        where = ".".join(map(str, detail["loc"])) or "the file"
        raise UserError(f"{path}: {where}: {detail['msg']}. Correct it there.") from None
    cases = _listed_cases(root, description, problems) or _training_cases(
        root, description, problems
    )
    images, masks = subfolder(root, ["imagests"]), subfolder(root, ["labelsts"])
    if images and masks and entries(masks):
        cases += [replace(case, subset="test") for case in pair_folders(images, masks, problems)]
    channels = tuple(name for _, name in sorted(description.channels.items()))
    return Collection(
        cases, "dataset.json", description.value_names(), channels, description.regions()
    )


def _listed_cases(root: Path, description: _Description, problems: Problems) -> list[Case]:
    cases = []
    for name, listed in description.dataset.items():
        with problems.gathering():
            images = {
                f"{index:04}": image_files(root / image)
                for index, image in enumerate(listed.images)
            }
            cases.append(Case(name, images, mask_files(root / listed.label)))
    return cases


def _training_cases(root: Path, description: _Description, problems: Problems) -> list[Case]:
    """Prefers the folders to the list, in which nnU-Net 1 gives images names they do not have."""
    images, masks = subfolder(root, ["imagestr", "images"]), subfolder(root, ["labelstr", "labels"])
    if images and masks:
        return pair_folders(images, masks, problems)
    cases = []
    for pair in description.training:
        with problems.gathering():
            image = root / pair.image
            cases.append(
                Case(stem_of(image), {"": image_files(image)}, mask_files(root / pair.label))
            )
    return cases
