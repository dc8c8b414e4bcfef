import { until } from '../../test/support/suite.ts';
import { allLinked } from '../kit/machine.ts';
import { BACK_WITHIN, DOWN_WITHIN } from '../kit/world.ts';

export const scenarios = {
  'mdns-moved': {
    async play(world) {
      const [still, roaming] = [await world.machine('still'), await world.machine('roaming')];
      await Promise.all([still.start(), roaming.start()]);
      await world.timed('linked with no seed', allLinked([still, roaming]), BACK_WITHIN);
      roaming.host.sh('ip addr flush dev eth0');
      await world.timed('down once its address has gone', still.sees('roaming', false), DOWN_WITHIN);
      world.network.changeAddress(roaming.host);
      await world.timed('found at a new one', allLinked([still, roaming]), BACK_WITHIN);
    },
  },

  'mdns-refused-neighbour': {
    async play(world) {
      const stranger = await world.machine('stranger', { server: { log_level: 'debug' }, mesh: { token: undefined } });
      await stranger.start();
      const members = await world.start([await world.machine('inviter'), await world.machine('other')]);
      const refusals = ({ host }) =>
        stranger.log().match(new RegExp(`"${host.address}:\\d+".*needs the mesh token`, 'g'));
      await until('a long backoff', () => members.every((member) => refusals(member)?.length >= 6));
      await stranger.json(['join', (await members[0].json(['invite'])).code]);
      await world.timed('linked to the other member too', members[1].reaches(stranger), BACK_WITHIN);
    },
  },
};
