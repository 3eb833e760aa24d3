"""An agent's system prompt. What the most agents share comes first, so that providers can cache it."""

from collections.abc import Sequence

from retinue.agent.protocol import prompts
from retinue.config.paths import Project
from retinue.errors import RetinueError
from retinue.profiles.catalog import Catalog, Skill
from retinue.profiles.instructions import project_instructions
from retinue.profiles.profile import Profile
from retinue.specs.options import BatchOptions
from retinue.texts import well_formed
from retinue.tools.masking import Masker
from retinue.tools.secrets import Secrets
from retinue.tools.tracked import TrackedFiles


class Prompting:
    def __init__(self, catalog: Catalog, secrets: Secrets, terms: BatchOptions, inherited: str) -> None:
        self._inherited = inherited
        self._catalog = catalog
        self._secrets = secrets
        self._terms = terms

    def system(
        self, profile: Profile, own: str | None, project: Project, can_read: bool, place: str
    ) -> tuple[str, tuple[str, ...]]:
        """The prompt, and the folders of its skills."""
        terms = self._terms
        listed = self._skills(profile.skills if can_read else ())
        listed = self._catalog.all_skills() if can_read and terms.all_skills else listed
        loaded = self._skills(profile.loaded_skills + (() if can_read else profile.skills))
        parts = [terms.frame, prompts("identity"), profile.prompt if own is None or terms.adds_prompts else None, own]
        parts += [self._inherited] * (profile.source == "built-in" and (own is None or terms.adds_prompts))
        parts += [prompts("loaded_skill", name=skill.name, path=skill.path, text=skill.text) for skill in loaded]
        if listed:
            parts.append(prompts("skills", skills="\n".join(f"- {s.name}: {s.description} ({s.path})" for s in listed)))
        masker = Masker(self._secrets, TrackedFiles(str(project.root), self._secrets.clean_env))
        try:
            for path, data in project_instructions(project.folders[::-1], project.root):
                text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
                name = str(path.relative_to(project.root))
                parts.append(prompts("project_instructions", name=name, text=masker.mask_file(text, name)))
        except OSError as error:
            raise RetinueError(f"cannot read {error.filename}: {error.strerror}") from None
        parts.append(prompts(f"{place}_workspace", cwd=project.cwd))
        folders = tuple(str(skill.path.parent.resolve()) for skill in listed + loaded)
        return well_formed("\n\n".join(filter(None, parts))), folders

    def _skills(self, names: Sequence[str]) -> list[Skill]:
        return [skill for name in dict.fromkeys(names) if (skill := self._catalog.skill(name))]
