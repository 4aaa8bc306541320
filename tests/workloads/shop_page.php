<?php
// SPDX-License-Identifier: MIT
Shop\wait();
