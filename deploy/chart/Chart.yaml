apiVersion: v2
name: berth
description: A sandbox service for AI agents, with its workers as pods
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
