// The one part of Node that the harnesses' scripts use.
declare const process: { env: Record<string, string | undefined> };
