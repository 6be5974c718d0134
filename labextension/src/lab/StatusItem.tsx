import { useWatched } from '../kernel/hooks';
import type { Companion } from './companion';

export function StatusItem({ companion, onPress }: { companion: Companion; onPress: () => void }) {
  const { value, current } = useWatched(companion.overview);
  if (!value || !current) return null;
  return (
    <button type="button" class="da-status" title="Show agent sessions" onClick={onPress}>
      Agents: {value.running} running, {value.waiting} waiting
      {value.others_waiting > 0 && ` (others: ${value.others_waiting} waiting)`}
    </button>
  );
}
