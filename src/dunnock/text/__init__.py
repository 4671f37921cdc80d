"""Text preprocessing: character arrays, pretokens with offsets, and hashed features."""
