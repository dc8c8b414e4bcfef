import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import { complaintOf, type Definition, demand, type Service } from './definition.ts';

/** systemd reads JSON's escapes, and expands `%` even in quotes. */
const quoted = (text: string): string => JSON.stringify(text).replaceAll('%', '%%');

// The colon before the command keeps `$` in its arguments as it is. With KillMode=mixed only the node gets SIGTERM, so
// that running tasks can end.
const render = ({ command, environment, stopSeconds }: Definition): string => `[Unit]
Description=a2a-mesh node

[Service]
ExecStart=:${command.map(quoted).join(' ')}
ExecReload=/bin/sh -c 'kill -HUP "$$MAINPID"'
${Object.entries(environment)
  .map(([name, value]) => `Environment=${quoted(`${name}=${value}`)}`)
  .join('\n')}
KillMode=mixed
OOMPolicy=continue
TimeoutStopSec=${stopSeconds}
Restart=on-failure
RestartSec=5

[Install]
WantedBy=default.target
`;

export function systemdService(name: string): Service {
  const unit = `${name}.service`;
  const systemctl = (...args: string[]): void => demand('systemctl', '--user', ...args);
  return {
    file: join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'systemd/user', unit),
    render,
    enable(): string[] {
      systemctl('daemon-reload');
      systemctl('enable', unit);
      const complaint = complaintOf('loginctl', '--no-ask-password', 'enable-linger');
      return complaint
        ? [
            `${complaint} The node will stop at logout until you run \`sudo loginctl enable-linger ${userInfo().username}\`.`,
          ]
        : [];
    },
    start: () => systemctl('start', unit),
    disable: () => systemctl('disable', '--now', unit),
    diagnosis: `journalctl --user -u ${unit}`,
  };
}
