import { Command, InvalidArgumentError, Option } from 'commander';
import { VERSION } from '../base/version.ts';
import { findHome } from '../config/home.ts';
import { PERMISSION_MODES } from '../config/modes.ts';
import { Client } from './client.ts';
import type { Invocation } from './command.ts';
import { printJson } from './terminal.ts';

// Each command's options are declared here and typed where they are read.
type Action = (invocation: Invocation<never>) => Promise<void>;

type NameIn<Usage extends string> = Usage extends `${infer Name} ${string}` ? Name : Usage;

function count(given: string): string {
  if (!/^[1-9]\d*$/.test(given)) throw new InvalidArgumentError('Give a whole number above zero.');
  return given;
}

const up = () => import('./commands/up.ts');
const node = () => import('./commands/node.ts');
const logs = () => import('./commands/logs.ts');
const doctor = () => import('./commands/doctor.ts');
const service = () => import('./commands/service.ts');
const mesh = () => import('./commands/mesh.ts');
const run = () => import('./commands/run.ts');
const tasks = () => import('./commands/tasks.ts');
const changes = () => import('./commands/changes.ts');
const fetch = () => import('./commands/fetch.ts');
const control = () => import('./commands/control.ts');
const together = () => import('./commands/together.ts');
const mcp = () => import('./commands/mcp.ts');
const acp = () => import('./commands/acp.ts');
const open = () => import('./commands/open.ts');
const demo = () => import('./commands/demo.ts');

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

function takingFiles(command: Command): Command {
  return command
    .option('--workspace <dir>', 'take this directory (default: the git tree that you are in)')
    .option('--no-workspace', 'take no files')
    .option('--include <glob>', 'also send these ignored or held-back files', repeated);
}

function sendingWork(command: Command): Command {
  return takingFiles(command)
    .option('--no-apply', 'leave the changes waiting for `apply`')
    .option('-d, --detach', 'print the task id and return; the changes wait for `apply`');
}

function tuningAgent(command: Command): Command {
  return command
    .addOption(new Option('--permissions <mode>', 'what the agent may do unasked').choices(PERMISSION_MODES))
    .option('--model <name>', 'the model that the agent should use');
}

/** Every command. Each loads its code only when it is called. */
export function createProgram(): Command {
  const program = new Command('a2a-mesh')
    .description('Make your machines one private pool of coding agents.')
    .version(VERSION)
    .option('--home <dir>', "the node's home (default: $A2A_MESH_HOME, else ~/.a2a-mesh)")
    .option('--config <file>', 'when starting the node, read this instead of config.yaml in the home')
    .option('--json', 'print one JSON value, and never prompt')
    .configureHelp({ showGlobalOptions: true })
    .exitOverride()
    .addHelpText('after', '\nA task is named by its id, a unique start of it, or `last`.');

  function add<Usage extends string>(
    usage: Usage,
    summary: string,
    load: () => Promise<Record<NameIn<Usage>, Action>>,
    parent = program,
  ): Command {
    const command = parent.command(usage).description(summary);
    return command.action(async () => {
      const options = command.optsWithGlobals();
      const [home, json] = [findHome(options.home), options.json === true];
      const show: Invocation['show'] = (value, forPeople) => (json ? void printJson(value) : forPeople());
      const action = (await load())[command.name() as NameIn<Usage>];
      await action({ args: command.args, options: options as never, json, home, client: new Client(home), show });
    });
  }

  program.commandsGroup('Node:');
  add('up', "start this machine's node", up).option(
    '-d, --detach',
    'run it in the background, and return once it is ready',
  );
  add('down', 'stop the node, once its running tasks end', node).option(
    '--now',
    'fail running tasks instead of waiting',
  );
  add('status', 'show the node, and any problem with its fix', node);
  add('doctor', 'check this machine, its agents and its peers, with the node up or down', doctor);
  add('reload', 'read the config again, for the tasks that have not started', node);
  add('logs', "print the node's log", logs)
    .option('-n, --lines <count>', 'how many of the last lines', count, '100')
    .option('-f, --follow', 'keep printing new lines');
  add('open', 'open the dashboard in a browser, signed in', open)
    .option('--qr', 'show a code that signs a phone in, through server.public_origins')
    .addOption(new Option('--sign-out', 'sign every browser out instead').conflicts('qr'));
  const services = program.command('service').description('keep the node running, under systemd or launchd');
  add('install', 'start the node now and with the machine, with the PATH of this shell', service, services);
  add('uninstall', 'stop the service and remove it', service, services);
  add('demo', 'delegate a task between two temporary nodes, with no model', demo);

  program.commandsGroup('Mesh:');
  add('invite', 'print a code that lets one more machine join', mesh).option(
    '--address <host:port>',
    'where the other machine can reach this one',
    repeated,
  );
  // A piece of a code that was wrapped may start with a dash.
  add('join <code...>', 'join the machine that printed the code', mesh).allowUnknownOption();
  add('leave', 'take this machine out of the mesh', mesh);
  add('peers', 'list the other nodes', mesh);
  add('agents', 'list the agents on every node', mesh);
  add('revoke <node>', 'shut a node out for good, and change the mesh token', mesh);
  add('token', 'print the mesh token, which A2A clients send as a bearer', node).option(
    '--operator',
    'print the operator token instead',
  );

  program.commandsGroup('Work:');
  const summary = 'give a task to agent, agent@node or agent@label (no prompt: read it from stdin)';
  tuningAgent(sendingWork(add('run <address> [prompt...]', summary, run)))
    .showHelpAfterError('(Quote the prompt. If it starts with a dash, put -- before it.)')
    .option('--continue <task>', "go on with that task's conversation")
    .option('--now', 'with --continue, interrupt the running turn and keep its edits')
    .option('--keep', 'hold the slot, with its outputs and whatever still runs in it, until `cancel`')
    .option('--timeout <time>', 'fail the task after this long, such as 90s or 2h')
    .option(
      '--retry',
      'run it again elsewhere if its node is down for 30 s; effects outside the tree may then happen twice',
    );

  program.commandsGroup('Tasks:');
  add('tasks', 'list tasks, the newest first', tasks).option(
    '-n, --limit <count>',
    'how many (default: 20, or 1000 with --json)',
    count,
  );
  add('show <task>', 'show a task and its reply', tasks).option('--prompt', 'print the prompt as it was sent instead');
  add('attach <task>', "stream a task's reply from its start; Ctrl-C only detaches", run);
  add('cancel <task>', 'stop a task and keep its edits so far, or let go of the slot that --keep held', tasks);
  add('diff <task>', "print a task's changes as a patch", changes);
  add('apply <task>', "merge a task's changes into its tree", changes)
    .addOption(new Option('--markers', 'on a conflict, write conflict markers').conflicts(['branch', 'discard']))
    .addOption(
      new Option('--branch <name>', 'write them as a new branch, and leave the tree alone').conflicts('discard'),
    )
    .option('--discard', 'drop them');
  add('undo <task>', 'take applied changes back out of the tree', changes);
  add('fetch <task> <glob>', "copy files from a task's slot, never over a local file", fetch).option(
    '--to <dir>',
    "where to put them (default: the task's tree)",
  );

  program.commandsGroup('Control:');
  add('approvals', 'list what agents are waiting to be allowed', control);
  add('approve <id>', 'allow a request, once', control)
    .option('--for-task [pattern]', 'also allow the same request, or all that match, for the rest of the task')
    .option('--rest', 'run the rest of the task as `auto`')
    .option('--choice <number>', "which of the agent's choices to take");
  add('deny <id>', 'refuse a request', control);
  add('audit', "list who asked this node's agents for what, and each decision", control)
    .option('--agent <name>', 'only this agent')
    .option('--trust-level <level>', 'only agents with this trust')
    .option('--outcome <outcome>', 'allowed or denied')
    .option('--since <time>', 'from this ISO date or time on')
    .option('-n, --limit <count>', 'how many (default: 100)', count);

  program.commandsGroup('Together:');
  add('tell <address> [text...]', 'leave a message for an agent that has a heartbeat', together);
  add('heartbeat', "show each agent's beats, budget and waiting results", together);
  const pipeline = program.command('pipeline').description('run steps on several agents and machines as one task');
  sendingWork(add('run <file>', 'run the pipeline in a YAML file', together, pipeline)).option(
    '--var <name=value>',
    "set one of the file's variables",
    repeated,
  );
  takingFiles(add('mcp', 'serve the mesh tools over stdio, to the agent that you already use', mcp));
  tuningAgent(takingFiles(add('acp <address>', 'serve an agent of the mesh over stdio, to your editor', acp)));
  return program;
}
