// Retinue in Pi. Tools, texts and decisions all come from the Python process; this only carries them.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import {
  type BoundaryState,
  type BuildSystemPromptOptions,
  convertToLlm,
  type ExtensionAPI,
  type ExtensionContext,
  type ExtensionToolContext,
  type Theme,
} from "@earendil-works/pi-coding-agent";
import { findEnvKeys } from "@earendil-works/pi-ai/compat";
import { Text } from "@earendil-works/pi-tui";
import { Channel, type Handler } from "./channel.ts";
import { completions } from "./completions.ts";
import { type Start, withOwnProcess } from "./processes.ts";

type Offer = { tools: { name: string; description: string; parameters: any }[]; commands: Record<string, string> };
type Answer = { text: string; isError: boolean; details: object };
type News = { text: string; wakes: boolean; collapsed: string };

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const LAUNCHERS = [["retinue"], ["uv", "tool", "run", "--quiet", "--from", ROOT, "retinue"]];
const TO_INSTALL = `Install it with \`pipx install --force ${ROOT}\`, or install uv; then /reload.`;
// The id of a call that is made only to get a context that can run Pi's tools.
const FOR_CONTEXT = "retinue-child";

export default function retinue(pi: ExtensionAPI) {
  let ctx: ExtensionContext | undefined;
  let connection: Promise<Channel> | undefined;
  let promptOptions: BuildSystemPromptOptions | undefined;
  let getToolContext: (() => Promise<any>) | undefined;
  let hasNews = false;
  let isNavigating = false;

  function context(): ExtensionContext {
    if (!ctx) throw new Error("the session has ended");
    return ctx;
  }

  function complain(error: Error): void {
    if (ctx?.hasUI) ctx.ui.notify(`Retinue: ${error.message}`, "error");
    else if (ctx) console.error(`Retinue: ${error.message}`);
  }

  function situation() {
    const { model, modelRegistry, sessionManager } = context();
    const models = [...modelRegistry.getAvailable(), ...(model ? [model] : [])];
    return {
      model: model && `${model.provider}/${model.id}`,
      thinking: pi.getThinkingLevel(),
      tools: pi.getActiveTools(),
      models: Object.fromEntries(models.map((m) => [`${m.provider}/${m.id}`, [m.contextWindow || null, m.cost.input + m.cost.output]])),
      prompts: [promptOptions?.customPrompt, promptOptions?.appendSystemPrompt],
      skills: promptOptions?.skills?.map((skill) => skill.filePath) ?? [],
      keyNames: [...new Set(modelRegistry.getAll().map((m) => m.provider))].flatMap((provider) => findEnvKeys(provider) ?? []),
      leaf: sessionManager.getLeafId(),
    };
  }

  const handlers = (): Record<string, Handler> => ({
    ...completions(pi, context),
    async tool({ name, arguments: args, call }, signal) {
      const channel = await connection; // a resumed child may get here before the tools are registered
      if (!getToolContext) throw new Error("Retinue's tools are not registered, so the call cannot be put to the user's guards");
      const tools: ExtensionToolContext = (await getToolContext()).details;
      const execute = (onUpdate?: () => void) => tools.executeTool(name, args, { signal, onUpdate });
      const start: Start = (argv, env, stopped) => channel!.ask("spawn", { call, argv, env }, stopped);
      const { result, isError } = await (name === "bash" ? withOwnProcess(args.command, start, execute) : execute());
      return { content: result.content, isError };
    },
    conversation: () => convertToLlm(context().sessionManager.buildSessionProjection().messages),
    widget: ({ lines }) => ctx?.ui.setWidget("retinue", lines.length ? lines : undefined),
    async news() {
      // A turn's end usually takes it first. Compaction and other busy spells have no such end.
      for (hasNews = true; hasNews && ctx && !ctx.isIdle(); ) await sleep(200, undefined, { ref: false });
      if (ctx) await deliver();
    },
  });

  async function start(): Promise<Channel> {
    const extension = JSON.parse(readFileSync(`${ROOT}package.json`, "utf8")).version;
    const tools = pi.getFlag("retinue-tools");
    const problems = [];
    for (const launcher of LAUNCHERS) {
      const { cwd, sessionManager, hasUI } = context();
      const channel = new Channel([...launcher, "pi", ...(tools ? [`--tools=${tools}`] : [])], cwd, handlers());
      try {
        const hello = { extension, session: sessionManager.getSessionId(), interactive: hasUI, situation: situation() };
        register(await channel.ask<Offer>("hello", hello));
        channel.ended.then((cause) => {
          connection = undefined;
          ctx?.ui.setWidget("retinue", undefined);
          complain(new Error(`${cause.message}. Its work is interrupted; /retinue starts it again, and lists what can be resumed.`));
        });
        return channel;
      } catch (error: any) {
        if (error.code !== "ENOENT") problems.push(error.message);
        await channel.close();
      }
    }
    connection = undefined;
    throw new Error(`${problems.join("; ") || "`retinue` is not on PATH"}. ${TO_INSTALL}`);
  }

  const connect = () => (connection ??= start());

  function register(offer: Offer): void {
    for (const tool of offer.tools) {
      const { name, description, parameters } = tool;
      pi.registerTool({
        name,
        label: name,
        description,
        parameters,
        prepareLoadout({ registered }) {
          const own = registered.find((each) => each.name === name);
          if (own) getToolContext = () => own.execute(FOR_CONTEXT, {});
          return undefined;
        },
        async execute(id, args, signal, onUpdate, toolContext) {
          if (id === FOR_CONTEXT) return { content: [], details: toolContext };
          const progress = (text: string) => onUpdate?.({ content: [{ type: "text", text }], details: {} });
          const call = { name, arguments: args, id, situation: situation() };
          const { text, isError, details } = await (await connect()).ask<Answer>("call", call, signal, progress);
          return { content: [{ type: "text", text }], isError, details };
        },
        renderCall: (_args, theme) => new Text(theme.fg("toolTitle", theme.bold(name)), 0, 0),
        renderResult: ({ content: [first], details }, { expanded }, theme) =>
          show(first?.type === "text" ? first.text : "", details, expanded, theme, 0),
      });
    }
    for (const [name, description] of Object.entries(offer.commands)) {
      pi.registerCommand(name, {
        description,
        handler: (text, { ui }) =>
          connect()
            .then((channel) => channel.ask<string>("command", { name, text, situation: situation() }))
            .then((said) => ui.notify(said, "info"), complain),
      });
    }
  }

  async function takeNews(wait = false): Promise<News[]> {
    if (!connection || !(hasNews || wait)) return [];
    hasNews = false;
    isNavigating &&= !context().isIdle(); // Pi does not say when a navigation is cancelled
    const branch = isNavigating ? [] : context().sessionManager.getBranch().map((entry) => entry.id);
    return connection.then((channel) => channel.ask<News[]>("news", { branch, wait })).catch(() => []);
  }

  const asMessage = ({ text, collapsed }: News) => ({ customType: "retinue", content: text, display: true, details: { collapsed } });

  async function deliver(mayWake = true): Promise<void> {
    for (const news of await takeNews()) {
      if (ctx) pi.sendMessage(asMessage(news), { triggerTurn: mayWake && news.wakes, deliverAs: "steer" });
    }
  }

  // Entries are saved at once, while a steer waits in a queue that Escape and quitting lose.
  async function append(boundary: BoundaryState, wait: boolean) {
    const added: News[] = [];
    for (let news; !added.some((each) => each.wakes) && (news = await takeNews(wait)).length; ) added.push(...news);
    if (!added.length) return;
    const messages = added.map((news) => ({ type: "custom_message" as const, ...asMessage(news) }));
    return { entries: [...boundary.entries, ...messages], continue: boundary.continue || added.some((news) => news.wakes) };
  }

  pi.registerFlag("retinue-tools", { description: "Retinue's tool sets: delegate, subagent, roles, hub", type: "string" });
  pi.registerMessageRenderer("retinue", ({ content, details }, { expanded }, theme) => show(String(content), details, expanded, theme, 1));

  pi.on("session_start", async (_, started) => {
    ctx = started;
    await connect().catch(complain);
  });
  pi.on("session_shutdown", async () => {
    ctx = undefined; // using it from now on would crash Pi
    await connection?.then((channel) => channel.close()).catch(() => {});
  });
  pi.on("session_before_tree", () => void (isNavigating = true));
  pi.on("session_tree", () => void (isNavigating = false));
  pi.on("before_agent_start", async (event) => {
    [promptOptions, isNavigating] = [event.systemPromptOptions, false];
    if (event.messageType !== "user") return;
    const advice = await connection?.then((channel) => channel.ask<string>("prompt", { text: event.prompt })).catch(complain);
    return advice ? { message: { customType: "retinue", content: advice, display: true } } : undefined;
  });
  pi.on("turn_end", (event) => (event.outcome === "completed" ? append(event, false) : undefined));
  pi.on("agent_settled", ({ aborted }) => deliver(!aborted));
  // Without a UI, Pi exits when it settles.
  pi.on("agent_before_settle", (event, { hasUI }) => append(event, !hasUI));
}

function show(text: string, details: any, expanded: boolean, theme: Theme, padding: number): Text {
  const shown = expanded ? text : (details?.collapsed ?? text);
  const [head, ...rest] = shown.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "\ufffd").split("\n");
  return new Text([theme.fg("accent", head), ...rest.map((line: string) => theme.fg("toolOutput", line))].join("\n"), padding, 0);
}
