"""Which proxy the environment names for a URL."""

from collections.abc import Mapping

from retinue.errors import RetinueError


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """The proxy for a URL, if any. aiohttp's own `trust_env` would look it up on a thread for every request."""
    from urllib.parse import urlsplit
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    def setting(name: str) -> str:
        return env.get(name) or env.get(name.upper(), "")

    parts = urlsplit(url)
    proxy = setting(f"{parts.scheme}_proxy") or setting("all_proxy")
    if not proxy or proxy_bypass_environment(parts.netloc, {"no": setting("no_proxy")}):
        return None
    if proxy.lower().startswith("socks"):
        raise RetinueError(f"SOCKS proxies are not supported; set {parts.scheme}_proxy, or no_proxy")
    return proxy if "://" in proxy else f"http://{proxy}"
