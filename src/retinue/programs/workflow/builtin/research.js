export const meta = {
  name: "research",
  description: "Splits a question into parts, studies each, and writes one answer. args: {question, parts?}",
  phases: [{ title: "Plan" }, { title: "Study" }, { title: "Answer" }],
};

const question = typeof args === "string" ? args : args?.question;
if (!question) throw new Error('give a question, as in {"question": "Why is start-up slow?"}');
const PARTS = {
  type: "object",
  properties: { parts: { type: "array", items: { type: "string" }, minItems: 1, maxItems: args.parts ?? 5 } },
  required: ["parts"],
};

phase("Plan");
const { parts } = await agent(
  `Take a quick look, then split this question into parts that can be studied apart: ${question}`,
  { agent: "explore", label: "plan", schema: PARTS },
);

phase("Study");
const reports = await parallel(
  parts.map((part, index) => () =>
    agent(`Study this: ${part}\n\nIt is part of: ${question}`, { agent: "researcher", label: `part-${index + 1}` })),
);

phase("Answer");
const material = parts.map((part, index) => `## ${part}\n\n${reports[index] ?? "(This part could not be studied.)"}`);
return await agent(
  `Answer from the reports below: ${question}\n\nCheck for yourself wherever they disagree.\n\n${material.join("\n\n")}`,
  { agent: "researcher", label: "answer" },
);
