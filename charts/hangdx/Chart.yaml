# SPDX-License-Identifier: MIT
apiVersion: v2
name: hangdx
description: Finds the rank that a hung GPU training job waits for
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
