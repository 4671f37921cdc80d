"""LanguageTool's HTTP protocol, so that its editor plug-ins can use a corrector."""
