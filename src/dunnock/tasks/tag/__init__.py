"""Find labelled spans in a text: entities, chunks or plain tags."""
