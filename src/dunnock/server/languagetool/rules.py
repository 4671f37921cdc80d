"""One LanguageTool rule per edit kind. A rule describes the edit, and clients can disable it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dunnock.server.responses import HttpError


class Rule(NamedTuple):
    id: str
    title: str
    message: str
    category: str = "GRAMMAR"
    issue_type: str = "grammar"

    def to_dict(self) -> dict[str, Any]:
        category = {"id": self.category, "name": self.category.replace("_", " ").capitalize()}
        fields = {"id": self.id, "description": self.title, "issueType": self.issue_type}
        return fields | {"category": category}


RULES = {
    "missing word": Rule("MISSING_WORD", "Missing word", "A word seems to be missing."),
    "extra word": Rule("EXTRA_WORD", "Extra word", "There seems to be a word too many."),
    "word order": Rule("WORD_ORDER", "Word order", "These words may be out of order."),
    # Not TYPOS: this includes "go" for "goes", which editors would offer to add to a dictionary.
    "spelling or form": Rule("SPELLING_OR_FORM", "Spelling or form", "Check the spelling or form."),
    "other word": Rule(
        "WORD_CHOICE", "Word choice", "Another word may fit better.", "CONFUSED_WORDS"
    ),
    "punctuation": Rule(
        "PUNCTUATION_MARK", "Punctuation", "Check the punctuation.", "PUNCTUATION", "typographical"
    ),
    "case or spacing": Rule(
        "CASE_OR_SPACING",
        "Capitals or spacing",
        "Check the capitals or spacing.",
        "CASING",
        "typographical",
    ),
}


def parse_list_parameter(parameters: Mapping[str, str], name: str) -> list[str]:
    return [value for part in parameters.get(name, "").split(",") if (value := part.strip())]


def select_rules(parameters: Mapping[str, str]) -> dict[str, Rule]:
    """Return the enabled rules by edit kind. Unknown ids, such as LanguageTool's, are ignored."""
    enabled_rules, disabled_rules, enabled_categories, disabled_categories = (
        set(parse_list_parameter(parameters, name))
        for name in ("enabledRules", "disabledRules", "enabledCategories", "disabledCategories")
    )
    is_enabled_only = parameters.get("enabledOnly", "").lower() in ("true", "yes")
    if is_enabled_only and (
        disabled_rules or disabled_categories or not (enabled_rules or enabled_categories)
    ):
        raise HttpError(400, "enabledOnly needs enabled rules or categories, and none disabled.")
    # The browser add-ons send one request per mode, and would show every match twice.
    if parameters.get("mode") == "textLevelOnly":
        return {}

    def is_enabled(rule: Rule) -> bool:
        if rule.id in enabled_rules or rule.id in disabled_rules:
            return rule.id in enabled_rules
        return rule.category in enabled_categories or not (
            is_enabled_only or rule.category in disabled_categories
        )

    return {kind: rule for kind, rule in RULES.items() if is_enabled(rule)}
