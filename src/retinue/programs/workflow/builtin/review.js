export const meta = {
  name: "review",
  description: "Reviews a diff from several angles, and has each finding checked. args: {base?, angles?}",
  phases: [{ title: "Find" }, { title: "Check" }],
};

const subject = args?.base
  ? `the changes since ${args.base} (git diff ${args.base})`
  : "the uncommitted changes (git diff HEAD, and the untracked files)";
const angles = args?.angles ?? [
  "wrong results and broken callers",
  "security and leaks",
  "failures, races and lost data",
  "tests that are missing or cannot fail",
];
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const string = { type: "string" };
const FINDINGS = object({
  findings: { type: "array", items: object({ file: string, line: { type: "integer" }, problem: string }) },
});
const VERDICT = object({ real: { type: "boolean" }, evidence: string });

phase("Find");
const reports = await parallel(
  angles.map((angle) => () =>
    agent(`Review ${subject}. Look only for: ${angle}.`, { agent: "reviewer", label: angle, schema: FINDINGS })),
);
const findings = [...new Map(reports.flatMap((report) => report?.findings ?? []).map((f) => [JSON.stringify(f), f])).values()];

phase("Check");
const verdicts = await parallel(
  findings.map(({ file, line, problem }) => () =>
    agent(
      `A reviewer of ${subject} claims, at ${file}:${line}: ${problem}\n\n` +
        "Try to refute this. It is real only if you can name the input or the sequence that triggers it.",
      { agent: "reviewer", label: `${file}:${line}`, schema: VERDICT },
    )),
);
const checked = findings.map((finding, index) => ({ ...finding, ...verdicts[index] }));
return {
  confirmed: checked.filter((finding) => finding.real === true),
  unchecked: checked.filter((finding) => finding.real === undefined),
  refuted: checked.filter((finding) => finding.real === false).length,
};
