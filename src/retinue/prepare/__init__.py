"""The first stage of a task: resolving it into a draft, and finding every mistake before anything starts."""
