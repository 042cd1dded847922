package chain

// Scrub makes the words of a service at a URL fit for a record, a log or a reply, as is done for a node's.
func Scrub(url, words string) string { return (&wire{scrubber: newScrubber(url)}).clean(words) }
