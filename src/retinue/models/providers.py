"""The built-in providers, and finding the provider and key that a model's name stands for."""

from collections.abc import Mapping

from msgspec import Struct

from retinue.errors import MissingKey, RetinueError, unknown
from retinue.models.protocol import Provider

BUILT_IN = {
    "anthropic": Provider("messages", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": Provider("responses", "https://api.openai.com/v1", "OPENAI_API_KEY", dialect="openai"),
    "gemini": Provider(
        "chat", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", dialect="gemini"
    ),
    "openrouter": Provider("chat", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", dialect="openrouter"),
    "deepseek": Provider("chat", "https://api.deepseek.com", "DEEPSEEK_API_KEY", dialect="deepseek"),
    "ollama": Provider("chat", "http://127.0.0.1:11434/v1", dialect="ollama"),
}
_OTHER_KEY_NAME = {"GEMINI_API_KEY": "GOOGLE_API_KEY"}
# Keys that Retinue never sends, but that children must not see either.
_MORE_KEY_NAMES = ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY", "AZURE_OPENAI_API_KEY")


class Endpoint(Struct, frozen=True):
    name: str
    provider: Provider
    model: str
    key: str | None
    # The host makes its requests.
    lent: bool = False

    def without_key(self, text: str) -> str:
        """`text` with the key masked. Some providers quote it in errors. A very short one is only a placeholder."""
        return text.replace(self.key, "[masked]") if self.key and len(self.key) >= 8 else text

    def __repr__(self) -> str:
        return f"Endpoint({self.name})"


def base_urls(env: Mapping[str, str]) -> dict[str, str]:
    """The addresses that the vendors' own variables give to built-in providers."""
    urls = {name: url for name in ("anthropic", "openai") if (url := env.get(f"{name.upper()}_BASE_URL"))}
    if host := env.get("OLLAMA_HOST", "").strip().rstrip("/"):
        if "://" not in host:
            address, slash, path = host.partition("/")
            if not address.rpartition(":")[2].isdigit():
                address += ":11434"
            if address.startswith(":"):
                address = f"127.0.0.1{address}"
            host = f"http://{address}{slash}{path}"
        urls["ollama"] = host.removesuffix("/v1") + "/v1"
    return urls


def key_names(providers: Mapping[str, Provider]) -> frozenset[str]:
    names = (provider.api_key_env for provider in (*BUILT_IN.values(), *providers.values()))
    return frozenset((*filter(None, names), *_MORE_KEY_NAMES))


def find_endpoint(name: str, providers: Mapping[str, Provider], env: Mapping[str, str]) -> Endpoint:
    provider_name, _, model = name.partition("/")
    if not model:
        raise RetinueError(f'no model named "{name}"; give it as PROVIDER/ID, or define it under [aliases]')
    if provider_name not in providers:
        raise RetinueError(f'cannot use model "{name}": {unknown("provider", provider_name, providers)}')
    provider = providers[provider_name]
    if provider.models and model not in provider.models:
        raise unknown("model", name, (f"{provider_name}/{known}" for known in provider.models))
    variable = provider.api_key_env
    if not variable:
        return Endpoint(name, provider, model, None)
    key = (env.get(variable) or env.get(_OTHER_KEY_NAME.get(variable, ""), "")).strip()
    if not key:
        raise MissingKey(f'model "{name}" needs a key; set the environment variable {variable}')
    if not (key.isascii() and key.isprintable()):
        raise RetinueError(f"{variable} holds characters that no key has; set it again")
    return Endpoint(name, provider, model, key)
