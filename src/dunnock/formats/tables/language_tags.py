"""BCP 47 language tags, such as `pt-BR`, as column names."""


def normalize_language_tag(tag: str) -> str:
    """Return `tag` in its conventional case: `EN_us` becomes `en-US`, `zh-hant` `zh-Hant`."""
    language, *subtags = tag.strip().lower().replace("_", "-").split("-")
    cased = ({2: subtag.upper(), 4: subtag.title()}.get(len(subtag), subtag) for subtag in subtags)
    return "-".join([language, *cased])


def get_primary_language(tag: str) -> str:
    return tag.partition("-")[0]
