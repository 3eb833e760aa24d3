"""What an agent has yet to be told: steers, mail, and the results of its jobs.

Each counts as delivered in the very transaction that adds it to the transcript, so it arrives exactly once.
"""

from collections.abc import Sequence

from retinue import wording
from retinue.agent.protocol import prompts
from retinue.messages import UserMessage
from retinue.records.results import task_result
from retinue.runs.run import Run
from retinue.store.mail import MailItem
from retinue.store.runs import Record, encoded
from retinue.texts import clip

# For all the results that arrive together.
_RESULT_CHARS = 100_000


class Inbox:
    def __init__(self, run: Run) -> None:
        assert run.agent
        self._run = run
        self._mailbox = run.agent
        self._engine = run.engine
        self._store = run.engine.store
        # What the call that is under way will report.
        self._letters_read: list[MailItem] = []
        self._jobs_read: list[Record] = []
        self._jobs_told: set[str] = set()
        # The senders of the mail that came just before this turn.
        self.just_heard: list[str] = []

    def letters(self) -> list[MailItem]:
        return self._store.mail.undelivered(self._mailbox)

    def ended_jobs(self) -> list[Record]:
        if self._run.job.permissions is None:
            return []
        ended = [child.id for child in self._run.children if child.state.settled and child.id not in self._jobs_told]
        records = [self._store.runs.get(run_id) for run_id in ended]
        self._jobs_told.update(record.id for record in records if not record.unread)
        return [record for record in records if record.unread]

    def deliver(self, *, last: bool = False) -> tuple[UserMessage, ...]:
        """Move it all into the transcript. If the `last` look finds none, later steers are refused, and never lost."""
        self.just_heard = []
        if not (last or self.letters() or self.ended_jobs()):
            return ()
        with self._store.transaction:
            letters, jobs = self.letters(), self.ended_jobs()
            texts = [*(self._told(job, _RESULT_CHARS // len(jobs)) for job in jobs), *map(told, letters)]
            messages = tuple(UserMessage(text, "mail") for text in texts)
            for message in messages:
                self._engine.append(self._mailbox, self._run.id, encoded(message))
            self.read(letters, jobs)
            self.confirm()
            self._store.runs.set_listening(self._run.id, bool(messages) or not last)
        self.just_heard = [letter.sender for letter in letters if letter.kind == "mail"]
        return messages

    def read(self, letters: Sequence[MailItem], jobs: Sequence[Record]) -> None:
        """These will be in the result of the call that is under way."""
        self._letters_read += letters
        self._jobs_read += jobs

    def confirm(self) -> None:
        if self._letters_read or self._jobs_read:
            self._store.mail.mark_delivered(self._letters_read)
            for job in self._jobs_read:
                self._store.runs.mark_read(job.id)
            self._letters_read, self._jobs_read = [], []

    def _told(self, job: Record, chars: int) -> str:
        result = task_result(self._store, job, None)
        text = "\n".join([*wording.facts(result), clip(wording.body(result), chars)])
        return prompts("job_ended", name=job.name, state=wording.job_state(result), result=text)


def told(letter: MailItem) -> str:
    return prompts(letter.kind, sender=letter.sender, text=letter.text)
