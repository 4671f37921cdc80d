"""Translation from two monolingual corpora (Artetxe and others 2018; Lample and others 2018)."""
