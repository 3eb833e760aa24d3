"""`web_fetch`: a page as text, from public addresses and from the private ones that the user allows."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from retinue.proxies import proxy_for
from retinue.tools.scope import ToolContext
from retinue.tools.tool import ToolError

if TYPE_CHECKING:
    from aiohttp import ClientResponse
    from yarl import URL

MAX_BYTES = 2 * 2**20
MAX_SECONDS = 30
_MOST_REDIRECTS = 5
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_NOT_CONTENT = ("script", "style", "noscript", "svg", "nav", "template", "iframe")


async def web_fetch(ctx: ToolContext, url: str) -> str:
    import aiohttp
    from yarl import URL

    try:
        target = URL(url.strip())
        async with asyncio.timeout(MAX_SECONDS):
            for _ in range(_MOST_REDIRECTS + 1):
                found = await _get(ctx, target)
                if isinstance(found, str):
                    return found
                target = target.join(found)
    except TimeoutError:
        raise ToolError(f"{url} took more than {MAX_SECONDS} s.") from None
    except (aiohttp.ClientError, OSError, ValueError, LookupError) as error:
        raise ToolError(f"Cannot fetch {url}: {getattr(error, 'message', '') or error}") from None
    raise ToolError(f"{url} redirects more than {_MOST_REDIRECTS} times.")


def is_allowed(host: str, address: str, private_hosts: Sequence[str]) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):  # these forms stand for IPv4 addresses
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    for allowed in private_hosts:
        with suppress(ValueError):
            if allowed.lower() == host or ip in ipaddress.ip_network(allowed, strict=False):
                return True
    return ip.is_global and not ip.is_multicast


async def _get(ctx: ToolContext, url: "URL") -> "str | URL":
    """The text, or where it has moved to."""
    import aiohttp
    from yarl import URL

    if url.scheme not in ("http", "https") or not url.raw_host:
        raise ToolError("Give a full http or https URL.")
    proxy = proxy_for(str(url), ctx.secrets.clean_env)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        if not proxy:  # behind a proxy, public names may not resolve here
            raise
        found = []
    if not all(is_allowed(url.raw_host, str(each[4][0]), ctx.scope.private_hosts) for each in found):
        raise ToolError(f"Refused: {url.host} is a private address. The user can allow it under private_hosts.")

    class CheckedResolver(aiohttp.ThreadedResolver):
        """Gives the addresses that were checked. A second look-up could give another answer."""

        async def resolve(self, host: str, port: int = 0, family: int = 0) -> Any:
            return [
                {"hostname": host, "host": address[0], "port": port, "family": its_family, "proto": proto, "flags": 0}
                for its_family, _, proto, _, address in found
            ]

    connector = aiohttp.TCPConnector(resolver=None if proxy else CheckedResolver())
    headers = {"User-Agent": "retinue", "Accept": "text/markdown, text/html, text/*, */*;q=0.1"}
    async with (
        aiohttp.ClientSession(connector=connector, headers=headers) as session,
        session.get(url, proxy=proxy, allow_redirects=False) as response,
    ):
        if 300 <= response.status < 400 and "Location" in response.headers:
            return URL(response.headers["Location"])
        if response.status >= 400:
            raise ToolError(f"{url} answered {response.status} {response.reason}.")
        return await _text_of(response)


async def _text_of(response: "ClientResponse") -> str:
    kind = response.content_type
    if not (kind.startswith("text/") or kind.endswith(("json", "xml", "javascript", "yaml", "toml"))):
        raise ToolError(f"It is {kind}, which is not text.")
    try:
        body = await response.content.readexactly(MAX_BYTES)
        rest = f"\n[Only its first {MAX_BYTES // 2**20} MB were read.]"
    except asyncio.IncompleteReadError as whole:
        body = whole.partial
        rest = ""
    if "html" in kind:
        return await asyncio.to_thread(_markdown, body, response.charset) + rest
    return body.decode(response.charset or "utf-8", "replace") + rest


def _markdown(page: bytes, charset: str | None) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    soup = BeautifulSoup(page, "lxml", from_encoding=charset)
    for element in soup(_NOT_CONTENT):
        element.decompose()
    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False, strip=["img"])
    return str(converter.convert_soup(soup.select_one("main:not([hidden])") or soup)).strip()
