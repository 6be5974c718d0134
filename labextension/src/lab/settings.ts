import type { ISettingRegistry } from '@jupyterlab/settingregistry';

/** See schema/plugin.json. */
export interface Settings {
  autoResume: boolean;
  notifications: boolean;
}

/** The object is updated when the settings change. Until they load, nothing runs automatically. */
export function followSettings(registry: ISettingRegistry | null, id: string, changed: () => void) {
  const settings: Settings = { autoResume: registry === null, notifications: true };
  void registry?.load(id).then((stored) => {
    const read = () => {
      Object.assign(settings, stored.composite);
      changed();
    };
    stored.changed.connect(read);
    read();
  });
  return settings;
}
