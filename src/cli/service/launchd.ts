import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import { complaintOf, type Definition, demand, type Service } from './definition.ts';

const escaped = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const string = (text: string): string => `<string>${escaped(text)}</string>`;

// A Background agent belongs to the user and not to the desktop session, so a logout does not end it. launchd would
// throttle its CPU and disk unless its ProcessType were Interactive.
const render = (
  label: string,
  { command, environment, stopSeconds }: Definition,
): string => `<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key>${string(label)}
  <key>ProgramArguments</key><array>${command.map(string).join('')}</array>
  <key>EnvironmentVariables</key><dict>${Object.entries(environment)
    .map(([name, value]) => `<key>${name}</key>${string(value)}`)
    .join('')}</dict>
  <key>LimitLoadToSessionType</key><string>Background</string>
  <key>ProcessType</key><string>Interactive</string>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>${stopSeconds}</integer>
</dict>
</plist>
`;

export function launchdService(label: string): Service {
  const file = join(homedir(), 'Library/LaunchAgents', `${label}.plist`);
  const domain = `user/${userInfo().uid}`;
  const target = `${domain}/${label}`;
  // It fails when the agent is not loaded, which is as good.
  const unload = (): void => void complaintOf('launchctl', 'bootout', target);
  return {
    file,
    render: (definition) => render(label, definition),
    enable(): string[] {
      demand('launchctl', 'enable', target);
      return [];
    },
    start(): void {
      unload();
      demand('launchctl', 'bootstrap', domain, file);
    },
    disable: unload,
    diagnosis: `launchctl print ${target}`,
  };
}
