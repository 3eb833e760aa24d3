"""Runs whose body starts other runs. Each is an async function over the engine."""
